// Compares the two ways in which team.cl combines floats. Work-group n has teams of 2^n.

#define ADD(a, b) ((a) + (b))

__kernel void add_in_teams(IN(x), OUT(differences)) {
  __local float first_shared[MAX_GROUP_SIZE], second_shared[MAX_GROUP_SIZE];
  OPEN_IN(float, x);
  OPEN_OUT(float, differences);
  const Team team = join_team((TeamShape)((int)get_group_id(0), 0));
  float quick = x[get_global_id(0)], portable = quick;
  COMBINE_FLOATS(team, first_shared, quick, ADD)
  COMBINE_IN_TEAM(team, second_shared, portable, ADD)
  differences[get_global_id(0)] = quick - portable;
}
