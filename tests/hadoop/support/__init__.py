"""Starts Heddle and stock Hadoop as processes on loopback, and drives them as their users do."""
