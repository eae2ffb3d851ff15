// Spins at the foot of a chain of calls. The test says which rungs are interpreted.
public class Ladder {
    static long spin(long value) {
        for (int i = 1; i < 3000; i++)
            value += value % i + 1;
        return value;
    }

    // With this many arguments and locals, an interpreted frame does not start where a call ends.
    static long third(long a, long b, long c, long d, long e, long f, long g, long h) {
        long sum = a + b + c + d;
        return spin(sum) + e + f + g + h;
    }

    static long second(long value) {
        return third(value, 1, 2, 3, 4, 5, 6, 7) + 1;
    }

    static long first(long value) {
        return second(value) + 1;
    }

    public static void main(String[] arguments) {
        long total = 0;
        for (int round = 0; round < 30000; round++)
            total += first(total & 0xffff);
        System.out.println(ProcessHandle.current().pid());
    }
}
