"""Many samples against one baseline, which is fitted once and keeps no rows but its references."""
