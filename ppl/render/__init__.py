"""Results as text, JSON, HTML, pictures and other libraries' objects."""
