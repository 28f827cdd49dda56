"""What a sweep found, as sentences and table cells that every other view can show."""
