"""What scores a genome: a table with a metric, a function or a command."""
