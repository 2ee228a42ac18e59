"""Read tables, judgements and distances as people save them."""
