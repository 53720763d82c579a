"""From clouds to one short vector each, with a kernel that is fitted without the labels."""
