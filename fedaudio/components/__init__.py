"""The base class of each plugin kind."""
