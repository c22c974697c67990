"""evodb"""
