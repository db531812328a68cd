"""The register allocator's decisions: eviction and priority."""
