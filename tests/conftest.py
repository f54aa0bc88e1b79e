import pytest

from ppl.inference.posterior import FactoredPosterior


@pytest.fixture
def without_quadrature(monkeypatch):
    """Small models go to the sampler, after the exact methods, as those with more dimensions do."""
    monkeypatch.setattr(FactoredPosterior, "try_quadrature", lambda *args, **options: None)
