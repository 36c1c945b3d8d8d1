import java.lang.reflect.Proxy;
import java.net.InetSocketAddress;
import java.nio.file.*;
import java.util.*;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.yarn.api.protocolrecords.*;
import org.apache.hadoop.yarn.api.records.*;
import org.apache.hadoop.yarn.factory.providers.RecordFactoryProvider;
import org.apache.hadoop.yarn.ipc.HadoopYarnProtoRPC;

/** Stands in for YARN, in place of the connection to it. It writes down the application that it gets, and exits. */
@SuppressWarnings("rawtypes")
public class ResourceManager extends HadoopYarnProtoRPC {
  public Object getProxy(Class protocol, InetSocketAddress address, Configuration settings) {
    return Proxy.newProxyInstance(protocol.getClassLoader(), new Class[] {protocol}, (proxy, method, arguments) -> {
      switch (method.getName()) {
        case "getNewApplication":
          return GetNewApplicationResponse.newInstance(ApplicationId.newInstance(1, 1), null, Resource.newInstance(8192, 4));
        case "getClusterMetrics":
          return GetClusterMetricsResponse.newInstance(YarnClusterMetrics.newInstance(1));
        case "submitApplication":
          var container = ((SubmitApplicationRequest) arguments[0]).getApplicationSubmissionContext().getAMContainerSpec();
          List<String> lines = new ArrayList<>(List.of("command\tline\t" + String.join(" ", container.getCommands())));
          container.getEnvironment().forEach((name, value) -> lines.add("environment\t" + name + "\t" + value));
          container.getLocalResources().forEach(
              (name, file) -> lines.add(file.getType() + "\t" + name + "\t" + file.getResource().getFile()));
          Files.write(Path.of(settings.get("standin.record")), lines);
          Runtime.getRuntime().halt(0);
        default:
          return RecordFactoryProvider.getRecordFactory(settings).newRecordInstance(method.getReturnType());
      }
    });
  }
}
