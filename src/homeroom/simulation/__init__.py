"""A simulated 5G campus: rooms, pupils, five kinds of device, and labelled incidents."""

from homeroom.simulation.campus import Simulation, simulate

__all__ = ["Simulation", "simulate"]
