"""Differential privacy: the plan, the gate that every release passes, and the ledger."""
