"""From settings to a fit's state, and from that to a folder and back."""
