"""Differential equations, solved for many trajectories at once. Nothing here knows of configs or tables."""
