"""The fault test: runs are carried through seeded faults, and held against unbroken runs."""
