"""A posterior as a differentiable log density over unconstrained coordinates."""
