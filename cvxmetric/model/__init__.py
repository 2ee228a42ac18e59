"""Problems, the terms they are made of, and their certificates. Internal."""
