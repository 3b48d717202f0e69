"""What the tests share: loopback indexes, tiny wheels and an isolated project."""
