extern "C" int drive(const char *folder);

int main(int, char **arguments) { return drive(arguments[1]); }
