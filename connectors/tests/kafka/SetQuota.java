import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.common.quota.ClientQuotaAlteration;
import org.apache.kafka.common.quota.ClientQuotaEntity;

/** librdkafka cannot set a quota. Arguments: SERVERS CLIENT_ID BYTES_A_SECOND */
public final class SetQuota {
  public static void main(String[] args) throws Exception {
    var client = new ClientQuotaEntity(Map.of(ClientQuotaEntity.CLIENT_ID, args[1]));
    var rate = new ClientQuotaAlteration.Op("producer_byte_rate", Double.valueOf(args[2]));
    try (Admin admin = Admin.create(Map.of("bootstrap.servers", args[0]))) {
      admin.alterClientQuotas(List.of(new ClientQuotaAlteration(client, List.of(rate)))).all().get();
    }
  }
}
