"""Matrix factorisation by online gradient descent, for events that say which user took which item, and when."""
