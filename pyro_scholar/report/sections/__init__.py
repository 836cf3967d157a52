"""What each section of the page holds. The templates beside this folder lay it out."""
