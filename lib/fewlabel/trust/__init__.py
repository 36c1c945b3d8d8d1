"""How far to trust a result: estimates, class shares, suspect labels, and what to label next."""
