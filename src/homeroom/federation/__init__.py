"""Training together: the driver, what it asks of rooms, and the methods that steer it."""
