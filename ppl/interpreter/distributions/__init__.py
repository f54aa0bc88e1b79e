"""Making, drawing from and observing distribution values."""
