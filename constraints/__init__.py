"""Clock constraints for each part."""
