"""From the tables that people have to problems, instances and fits."""
