int drive(const char *folder);

int main(int count, char **arguments) { return count != 2 || drive(arguments[1]); }
