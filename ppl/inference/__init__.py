"""From evidence to a posterior: rewrite what is conjugate, sum what is discrete, sample the rest."""
