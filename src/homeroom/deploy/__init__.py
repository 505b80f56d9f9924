"""Training on real edge servers: kits, the edge, the coordinator, and FLARE between them."""
