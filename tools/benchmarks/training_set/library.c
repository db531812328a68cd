// For a library, whose roots the link keeps.
int main(void) { return 0; }
