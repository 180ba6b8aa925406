"""The default searches, in which the swarm proposes and a descent finishes."""
