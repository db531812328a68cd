"""What a result must not harm. Each check lists the harms that it finds in a build."""
