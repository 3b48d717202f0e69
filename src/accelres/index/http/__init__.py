"""Requests, and the secrets that go with them."""
