"""torch's builds, its family and its compiled companions, as the resolver sees them."""
