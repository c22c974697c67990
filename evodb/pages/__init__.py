"""What the explorer and the report show. Each page is written once, as panels of plain blocks."""
