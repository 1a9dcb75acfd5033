"""The pictures, as matplotlib figures. Importing any of them imports matplotlib."""
