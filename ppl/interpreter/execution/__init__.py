"""Statements, expressions and control flow."""
