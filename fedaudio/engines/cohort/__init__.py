"""The GPU engine: many clients as one batch, by vmap over the module's own training step."""
