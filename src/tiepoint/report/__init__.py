"""What a job found and how far to trust it, as JSON and as a page; and the plots of fits."""
