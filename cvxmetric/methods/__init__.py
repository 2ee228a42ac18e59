"""One page a method: each states a problem and solves nothing. Internal."""
