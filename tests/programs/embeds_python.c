/* Runs its argument as Python. It declares what it needs, so it builds without Python's headers. */
void Py_Initialize(void);
int PyRun_SimpleString(const char *script);
int Py_FinalizeEx(void);

__attribute__((noinline)) static int host_runs(const char *script)
{
    return PyRun_SimpleString(script);
}

int main(int count, char **arguments)
{
    Py_Initialize();
    return count != 2 || host_runs(arguments[1]) || Py_FinalizeEx();
}
