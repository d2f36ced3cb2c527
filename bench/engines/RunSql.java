import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.table.api.TableEnvironment;

/**
 * Runs job.sql to its end on a local Flink cluster, after warm-up.sql if there is one. Arguments:
 * [SETTING=VALUE]...
 */
public final class RunSql {
  private RunSql() {}

  public static void main(String[] args) {
    try {
      Configuration settings = new Configuration();
      for (String argument : args) {
        String[] setting = argument.split("=", 2);
        settings.setString(setting[0], setting[1]);
      }
      if (Files.exists(Path.of("warm-up.sql"))) {
        run("warm-up.sql", settings);
        awaitClock();
      }
      run("job.sql", settings);
    } catch (Exception error) {
      error.printStackTrace();
      System.exit(1);
    }
    // The cluster's threads would keep the JVM alive.
    System.exit(0);
  }

  private static void run(String script, Configuration settings) throws Exception {
    TableEnvironment tables = TableEnvironment.create(settings);
    for (String statement : Files.readString(Path.of(script)).split(";\n")) {
      tables.executeSql(statement).await();
    }
  }

  private static void awaitClock() throws IOException, InterruptedException {
    System.gc();
    Path warm = Files.createFile(Path.of("warm"));
    while (Files.exists(warm)) {
      Thread.sleep(10);
    }
  }
}
