"""Run records, and the summaries and tables drawn from them."""
