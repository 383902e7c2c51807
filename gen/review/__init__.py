"""What people read: findings, the fleet, and what a change means."""
