// Writes and reads known amounts through iostreams.
#include <fstream>
#include <iostream>
#include <string>

extern "C" __attribute__((noinline)) void save()
{
    std::ofstream file("records");
    for (int i = 0; i < 5000; i++)
        file << "nineteen characters\n";
}

extern "C" __attribute__((noinline)) void load()
{
    std::ifstream file("records");
    for (std::string line; std::getline(file, line);)
        continue;
}

int main()
{
    save();
    load();
    std::cout << "done" << std::endl;
}
