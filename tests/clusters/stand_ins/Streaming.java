import java.io.*;
import java.nio.file.Files;
import java.util.*;
import org.apache.hadoop.conf.Configured;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.io.Text;
import org.apache.hadoop.mapred.*;
import org.apache.hadoop.util.*;

/** Stands in for Hadoop's streaming jar, which pyspark's Hadoop lacks. Splits, sorting and the rest are Hadoop's own. */
@SuppressWarnings({"rawtypes", "unchecked"})
public class Streaming extends Configured implements Tool {
  public static void main(String[] arguments) throws Exception {
    System.exit(ToolRunner.run(new Streaming(), arguments));
  }

  public int run(String[] arguments) throws Exception {
    JobConf job = new JobConf(getConf());
    job.setOutputKeyClass(Text.class);
    job.setOutputValueClass(Text.class);
    job.setMapperClass(Piped.class);
    job.setReducerClass(Piped.class);
    for (int i = 0; i < arguments.length; i += 2) {
      String value = arguments[i + 1];
      switch (arguments[i]) {
        case "-input" -> FileInputFormat.addInputPaths(job, value);
        case "-output" -> FileOutputFormat.setOutputPath(job, new Path(value));
        case "-inputformat" -> job.setInputFormat((Class) Class.forName(value));
        case "-partitioner" -> job.setPartitionerClass((Class) Class.forName(value));
        case "-cmdenv" -> job.set("standin.env." + value.split("=", 2)[0], value.split("=", 2)[1]);
        case "-mapper", "-reducer" -> job.set("standin" + arguments[i], value);
        case "-combiner" -> { } // Hadoop may run a combiner any number of times, also none.
        default -> throw new IllegalArgumentException(arguments[i]);
      }
    }
    JobClient.runJob(job);
    return 0;
  }

  /** Gathers a task's records, and pipes them through its command at the end. */
  public static class Piped implements Mapper<Object, Text, Text, Text>, Reducer<Text, Text, Text, Text> {
    JobConf job;
    OutputCollector<Text, Text> collector;
    StringBuilder input = new StringBuilder();

    public void configure(JobConf job) {
      this.job = job;
    }

    public void map(Object key, Text value, OutputCollector<Text, Text> collector, Reporter reporter) {
      this.collector = collector;
      input.append(key).append('\t').append(value).append('\n');
    }

    public void reduce(Text key, Iterator<Text> values, OutputCollector<Text, Text> collector, Reporter reporter) {
      values.forEachRemaining(value -> map(key, value, collector, reporter));
    }

    public void close() throws IOException {
      if (collector == null) return;
      boolean isMap = job.getBoolean("mapreduce.task.ismap", true);
      File records = Files.writeString(Files.createTempFile("records", ""), input).toFile();
      ProcessBuilder builder = new ProcessBuilder("sh", "-c", job.get(isMap ? "standin-mapper" : "standin-reducer"));
      builder.environment().putAll(job.getPropsWithPrefix("standin.env."));
      builder.environment().put("mapreduce_task_partition", job.get("mapreduce.task.partition"));
      Process process = builder.redirectInput(records).redirectError(ProcessBuilder.Redirect.INHERIT).start();
      int keyFields = isMap ? job.getInt("stream.num.map.output.key.fields", 1) : 1;
      for (String line : process.inputReader().lines().toList()) {
        String[] fields = line.split("\t", keyFields + 1);
        collector.collect(new Text(String.join("\t", Arrays.copyOf(fields, keyFields))), new Text(fields[keyFields]));
      }
      if (process.onExit().join().exitValue() != 0) throw new IOException("subprocess failed");
    }
  }
}
