"""What Annie knows: notes, facts, rules, loops and procedures, behind one gate."""
