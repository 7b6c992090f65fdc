import java.util.jar.JarFile;
import org.apache.hadoop.thirdparty.protobuf.Descriptors.Descriptor;
import org.apache.hadoop.thirdparty.protobuf.Descriptors.EnumDescriptor;
import org.apache.hadoop.thirdparty.protobuf.Descriptors.FieldDescriptor;
import org.apache.hadoop.thirdparty.protobuf.Descriptors.FileDescriptor;
import org.apache.hadoop.thirdparty.protobuf.Descriptors.GenericDescriptor;

/**
 * Usage: Descriptors JAR...
 *
 * <p>Prints each field and enum value of the protobuf descriptors that are compiled into the jars,
 * which hold no .proto files. A line has the owner, name, number, label, type and default.
 */
public class Descriptors {
  public static void main(String[] jars) throws Exception {
    for (String path : jars) {
      try (var jar = new JarFile(path)) {
        for (var entry : jar.stream().toList()) {
          // That one is for the unshaded protobuf, which Hadoop no longer brings.
          if (entry.getName().matches(".*/proto(buf)?/(?!ProtobufRpcEngineProtos)\\w+\\.class")) {
            printFile(Class.forName(entry.getName().replace(".class", "").replace('/', '.')));
          }
        }
      }
    }
  }

  private static void printFile(Class<?> generated) throws Exception {
    for (var method : generated.getDeclaredMethods()) {
      if (method.getName().equals("getDescriptor")
          && method.invoke(null) instanceof FileDescriptor file) {
        file.getMessageTypes().forEach(Descriptors::printMessage);
        file.getEnumTypes().forEach(Descriptors::printEnum);
      }
    }
  }

  private static void printMessage(Descriptor message) {
    for (FieldDescriptor field : message.getFields()) {
      String label = field.isRepeated() ? "repeated" : field.isRequired() ? "required" : "optional";
      String type =
          switch (field.getType()) {
            case MESSAGE -> field.getMessageType().getName();
            case ENUM -> field.getEnumType().getName();
            default -> field.getType().name().toLowerCase();
          };
      String initial = field.toProto().getDefaultValue();
      print(name(message), field.getName(), field.getNumber(), label, type, initial);
    }
    message.getNestedTypes().forEach(Descriptors::printMessage);
    message.getEnumTypes().forEach(Descriptors::printEnum);
  }

  private static void printEnum(EnumDescriptor type) {
    for (var value : type.getValues()) {
      print(name(type), value.getName(), value.getNumber(), "", "", "");
    }
  }

  private static String name(GenericDescriptor type) {
    return type.getFullName().replaceFirst("^([a-z]+\\.)+", "");
  }

  private static void print(Object... cells) {
    System.out.printf("%s\t%s\t%s\t%s\t%s\t%s%n", cells);
  }
}
