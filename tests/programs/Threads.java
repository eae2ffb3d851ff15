/** Threads that allocate, a fault that the JVM takes as a signal, and a child process. */
public class Threads {
    static int lengthOf(String text) {
        try {
            return text.length();
        } catch (NullPointerException expected) {
            return -1;
        }
    }

    public static void main(String[] arguments) throws Exception {
        long[] sums = new long[4];
        Thread[] threads = new Thread[sums.length];
        for (int i = 0; i < threads.length; i++) {
            int own = i;
            threads[i] = new Thread(() -> {
                for (int n = 0; n < 1_000_000; n++) {
                    sums[own] += lengthOf(n % 100_000 == 0 ? null : Integer.toString(n));
                }
            });
            threads[i].start();
        }
        for (Thread thread : threads) {
            thread.join();
        }
        System.out.println(java.util.Arrays.toString(sums));
        System.exit(new ProcessBuilder("sh", "-c", "echo child; exit 3").inheritIO().start().waitFor());
    }
}
