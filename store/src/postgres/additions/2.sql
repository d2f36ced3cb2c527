-- A publication of all tables forbids updating one that has no key.
ALTER TABLE store REPLICA IDENTITY FULL;
