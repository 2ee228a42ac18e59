"""What a solve returns, and its file format. Internal."""
